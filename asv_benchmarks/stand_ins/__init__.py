"""The study behind query recall without queries."""
