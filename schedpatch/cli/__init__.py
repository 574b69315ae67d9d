"""Commands and presentation: the only code that prints."""
