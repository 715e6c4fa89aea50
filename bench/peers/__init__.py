"""What Tare is compared with."""
