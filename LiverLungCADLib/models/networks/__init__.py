"""The networks in torch, and their losses. `registry.networks` lists them."""
