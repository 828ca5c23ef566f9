"""The actions on programs."""
