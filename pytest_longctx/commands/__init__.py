"""The subcommands of `longctx`, one module each."""
