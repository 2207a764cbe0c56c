"""Many runs side by side: their scores, statistics, tables and plots."""
