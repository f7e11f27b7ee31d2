"""From the final fits of a comparison to scores, intervals and a verdict."""
