from recordbeam.minibatches import batches as batches
