"""Our ARM libraries beside LiteRT without a phone: QEMU runs both, and models give the cycles."""
