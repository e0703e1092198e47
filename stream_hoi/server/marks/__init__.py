"""Marks: what users said of events and pictures, and applying it to the streams."""
