"""Detection over many cases. Only the processes that do the cases import torch."""
