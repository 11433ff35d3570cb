"""What several planners use: launches, tiling, copies, matrices, channel sums and sorts."""
