"""The chains that can be paid on, and USDC's contract on each.

This table alone says what an asset is worth. Every entry has six decimals, so one unit is one
`Money.micros`; a seller's word on names or decimals is never used.
"""

from dataclasses import dataclass

USDC_VERSION = "2"  # of every contract's EIP-712 domain


@dataclass(frozen=True, slots=True)
class Chain:
    """One EVM network."""

    name: str  # as in policy and x402 v1
    id: int  # EIP-155
    usdc: str
    usdc_name: str  # of the contract's EIP-712 domain

    @property
    def caip2(self) -> str:
        return f"eip155:{self.id}"


CHAINS = (
    Chain("base", 8453, "0x833589fCD6eDb6E08f4c7C32D4f71b54bdA02913", "USD Coin"),
    Chain("base-sepolia", 84532, "0x036CbD53842c5426634e7929541eC2318f3dCF7e", "USDC"),
    Chain("arbitrum", 42161, "0xaf88d065e77c8cC2239327C5EDb3A432268e5831", "USD Coin"),
    Chain("arbitrum-sepolia", 421614, "0x75faf114eafb1BDbe2F0316DF893fd58CE46AA4d", "USD Coin"),
    Chain("avalanche", 43114, "0xB97EF9Ef8734C71904D8002F8b6Bc66Dd9c48a6E", "USD Coin"),
    Chain("avalanche-fuji", 43113, "0x5425890298aed601595a70AB815c96711a31Bc65", "USD Coin"),
    Chain("polygon", 137, "0x3c499c542cEF5E3811e1192ce70d8cC03d5c3359", "USD Coin"),
    Chain("polygon-amoy", 80002, "0x41E94Eb019C0762f9Bfcf9Fb1E58725BfB0e7582", "USDC"),
)
BY_NAME = {name: chain for chain in CHAINS for name in (chain.name, chain.caip2)}
