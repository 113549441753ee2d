"""One detector on one volume: scanning it, and linking what it saw into scored cuboids."""
