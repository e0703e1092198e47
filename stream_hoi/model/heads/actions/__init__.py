"""Joint detection of objects and their actions (Kalogeiton et al. 2017)."""
