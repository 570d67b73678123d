import threading

from streameval.daemon.turns import Turns


def in_a_thread(turns):
    began = threading.Event()

    def take():
        with turns.turn():
            began.set()

    threading.Thread(target=take, daemon=True).start()
    return began


def test_a_turn_beyond_the_limit_begins_when_another_ends():
    turns = Turns(2, 600)
    with turns.turn():
        with turns.turn():
            began = in_a_thread(turns)
            assert not began.wait(0.05)
        assert began.wait(60)


def test_a_stuck_turn_stops_no_other():
    turns = Turns(1, 0.01)
    with turns.turn():
        assert in_a_thread(turns).wait(60)
