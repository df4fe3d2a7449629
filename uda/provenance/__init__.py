"""What files were made from: hashes of inputs and settings, and the record of each output."""
