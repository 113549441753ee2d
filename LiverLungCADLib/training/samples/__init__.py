"""What networks learn from: patches and examples, changed and given synthetic lesions."""
