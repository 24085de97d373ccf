"""Who is calling, and with what authority: agents, their tokens and their grants."""
