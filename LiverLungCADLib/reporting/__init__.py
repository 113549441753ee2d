"""One summary of a finding, and the text, tables and pictures that are made from it."""
