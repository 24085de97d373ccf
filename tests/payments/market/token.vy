# pragma version ~=0.4.3
# An ERC-20 with EIP-3009 and no constructor, so that its code can be set at USDC's address.

event Transfer:
    sender: indexed(address)
    receiver: indexed(address)
    value: uint256

event AuthorizationUsed:
    authorizer: indexed(address)
    nonce: indexed(bytes32)

name: public(constant(String[4])) = "USDC"
version: public(constant(String[1])) = "2"
decimals: public(constant(uint8)) = 6
DOMAIN: constant(bytes32) = keccak256("EIP712Domain(string name,string version,uint256 chainId,address verifyingContract)")
TRANSFER: constant(bytes32) = keccak256("TransferWithAuthorization(address from,address to,uint256 value,uint256 validAfter,uint256 validBefore,bytes32 nonce)")

balanceOf: public(HashMap[address, uint256])
authorizationState: public(HashMap[address, HashMap[bytes32, bool]])


@external
def mint(owner: address, amount: uint256):
    self.balanceOf[owner] += amount


@external
def burn(owner: address):
    self.balanceOf[owner] = 0


@external
def transferWithAuthorization(
    payer: address, payee: address, amount: uint256, valid_after: uint256, valid_before: uint256,
    nonce: bytes32, v: uint8, r: bytes32, s: bytes32,
):
    assert block.timestamp > valid_after, "authorization is not yet valid"
    assert block.timestamp < valid_before, "authorization is expired"
    assert not self.authorizationState[payer][nonce], "authorization is used"
    domain: bytes32 = keccak256(abi_encode(DOMAIN, keccak256(name), keccak256(version), chain.id, self))
    message: bytes32 = keccak256(abi_encode(TRANSFER, payer, payee, amount, valid_after, valid_before, nonce))
    assert ecrecover(keccak256(concat(b"\x19\x01", domain, message)), v, r, s) == payer, "invalid signature"
    self.authorizationState[payer][nonce] = True
    self.balanceOf[payer] -= amount
    self.balanceOf[payee] += amount
    log AuthorizationUsed(authorizer=payer, nonce=nonce)
    log Transfer(sender=payer, receiver=payee, value=amount)
