"""The only code that opens a video: scanning, decoding and the views built from a frame."""
