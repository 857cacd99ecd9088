"""What a learner sees: charts, source listings and the explorer."""
