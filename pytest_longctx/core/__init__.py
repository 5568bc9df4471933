"""The records that every layer passes on."""
