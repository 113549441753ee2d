"""The `liverlungcad` command. Heavy imports wait until a command needs them."""
