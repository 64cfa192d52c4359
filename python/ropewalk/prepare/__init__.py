"""The steps that turn a sweep's inputs into what an engine reads: downloads, tokens, prompts and modules."""
