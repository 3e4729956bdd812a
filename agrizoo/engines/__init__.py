"""Running a network: torch and OpenVINO behind one small interface."""
