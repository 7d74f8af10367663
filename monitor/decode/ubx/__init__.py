"""u-blox's binary protocol, UBX."""
