"""Which models, recipes and runs there are, told from their cards. It loads no network."""
