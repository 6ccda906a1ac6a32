"""Records for training code: whole arrays, samples and minibatches. Nothing here needs Beam."""
