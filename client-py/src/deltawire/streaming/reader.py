"""`spark.readStream`."""

from deltawire.reader import DataFrameReader


class DataStreamReader(DataFrameReader):
    """Follows one table or folder: what it holds, and then what is added."""

    _is_streaming = True
