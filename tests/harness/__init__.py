"""Starts the binary and real engines on loopback for the Python tests, and reads what they publish."""

from pathlib import Path

REPO = Path(__file__).resolve().parents[2]

SIM_MODEL = "inferrail/sim-8b"
ALIAS = "sim"
HELLO = [{"role": "user", "content": "Hello"}]
