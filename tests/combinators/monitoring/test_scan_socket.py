import socket

import pytest

from frameweave.combinators.monitoring.scan_socket import HostBusyError, fetch


def test_a_silent_host_is_reported_with_the_time_waited(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # A socket's path has a short length limit.
    with socket.socket(socket.AF_UNIX) as host:
        host.bind("scan.sock")
        host.listen()
        with pytest.raises(HostBusyError, match=r"did not answer within 0\.05 s"):
            fetch("scan.sock", timeout=0.05)
