"""Credentials that the gateway adds to requests and hides in replies."""

from gateway.secrets.environment import scrub_environment
from gateway.secrets.stage import Secrets
from gateway.secrets.values import check_secrets

__all__ = ["Secrets", "check_secrets", "scrub_environment"]
