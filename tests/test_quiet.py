import os
import sys
import time
from concurrent.futures import ThreadPoolExecutor

from dldp_tf.quiet import silenced


def test_a_stream_picked_up_during_a_silence_stays_usable(capfd):
    with silenced():
        stream = sys.stderr
        os.write(2, b"native noise")
    assert not stream.isatty()
    print("late", file=stream)
    assert capfd.readouterr().err == ""


def test_silences_from_several_threads_give_standard_error_back(capfd):
    def silence(turn):
        time.sleep(0.01 * turn)
        with silenced():
            time.sleep(0.05)

    with ThreadPoolExecutor(3) as threads:
        list(threads.map(silence, range(3)))
    print("python", file=sys.stderr, flush=True)
    os.write(2, b"native")
    assert capfd.readouterr().err == "python\nnative"
