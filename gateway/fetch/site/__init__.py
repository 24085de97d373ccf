"""What a site offers to agents, from the files in which it says so."""
