import pytest

from pcann_tf.protocols.context import RunContext


@pytest.fixture
def stopped_once(monkeypatch):
    """Runs a protocol up to its first checkpoint, and then again to its end."""
    save = RunContext.save

    def stop(self, state):
        save(self, state)
        raise KeyboardInterrupt

    def run(protocol, **options):
        with monkeypatch.context() as patch:
            patch.setattr(RunContext, "save", stop)
            with pytest.raises(KeyboardInterrupt):
                protocol(**options)
        return protocol(**options)

    return run
