"""What the planners of several operators use: launches, tiling, copies and channel sums."""
