"""Cases on disk: their labels, the editing session, the worklist and priors."""
