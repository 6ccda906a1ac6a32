"""Each module here is found by itself. A case is a function that yields figures:

@case
def tiny(bench):
    "One line, which heads its figures."
    ours = bench.run(*RECORDBEAM, "--version")
    peer = bench.run(sys.executable, "-c", "import peer")
    yield speedup("Start-up, against the peer", ours.seconds, peer.seconds, at_least=2)
"""
