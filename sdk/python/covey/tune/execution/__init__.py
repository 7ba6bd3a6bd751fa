"""What trials hold."""
