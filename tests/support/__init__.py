"""What the tests share: small videos, models and servers that they make themselves."""
