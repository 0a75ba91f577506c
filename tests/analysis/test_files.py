"""Files are written whole, whatever else writes them."""

from io import BytesIO

from jitstats.store.files import write_whole


class Overtaken(BytesIO):
    """Content during whose first read another writer replaces the same file."""

    def __init__(self, content, file):
        super().__init__(content)
        self._file = file

    def read(self, size=-1):
        if not self.tell():
            write_whole(self._file, b"the other writer's longer content")
        return super().read(size)


def test_of_two_writers_at_once_the_last_to_finish_wins_and_no_draft_stays(tmp_path):
    file = tmp_path / "status.json"
    write_whole(file, Overtaken(b"mine", file))
    assert file.read_bytes() == b"mine"
    assert list(tmp_path.iterdir()) == [file]
