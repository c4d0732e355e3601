"""What a decoder's files say of how to drive it."""
