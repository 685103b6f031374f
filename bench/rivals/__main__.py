"""Lets the folder be run by its path, from anywhere."""

import importlib
import sys
from pathlib import Path

sys.path[0] = str(Path(__file__).resolve().parents[1])
importlib.import_module("rivals.command").main()
