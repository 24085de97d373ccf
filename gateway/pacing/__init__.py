"""Rates, queues, holds and the loop breaker."""
