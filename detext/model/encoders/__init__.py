"""Text encoders. Each turns the token ids of a text into one vector, and into one for each token."""
