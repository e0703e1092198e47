from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class DetectRequest(_message.Message):
    __slots__ = ("config", "queries", "chunk", "packet", "frame")
    CONFIG_FIELD_NUMBER: _ClassVar[int]
    QUERIES_FIELD_NUMBER: _ClassVar[int]
    CHUNK_FIELD_NUMBER: _ClassVar[int]
    PACKET_FIELD_NUMBER: _ClassVar[int]
    FRAME_FIELD_NUMBER: _ClassVar[int]
    config: StreamConfig
    queries: Queries
    chunk: bytes
    packet: Packet
    frame: RawFrame
    def __init__(self, config: _Optional[_Union[StreamConfig, _Mapping]] = ..., queries: _Optional[_Union[Queries, _Mapping]] = ..., chunk: _Optional[bytes] = ..., packet: _Optional[_Union[Packet, _Mapping]] = ..., frame: _Optional[_Union[RawFrame, _Mapping]] = ...) -> None: ...

class StreamConfig(_message.Message):
    __slots__ = ("name", "queries", "live", "fps", "threshold", "exact", "actions", "masks", "relationships", "record")
    NAME_FIELD_NUMBER: _ClassVar[int]
    QUERIES_FIELD_NUMBER: _ClassVar[int]
    LIVE_FIELD_NUMBER: _ClassVar[int]
    FPS_FIELD_NUMBER: _ClassVar[int]
    THRESHOLD_FIELD_NUMBER: _ClassVar[int]
    EXACT_FIELD_NUMBER: _ClassVar[int]
    ACTIONS_FIELD_NUMBER: _ClassVar[int]
    MASKS_FIELD_NUMBER: _ClassVar[int]
    RELATIONSHIPS_FIELD_NUMBER: _ClassVar[int]
    RECORD_FIELD_NUMBER: _ClassVar[int]
    name: str
    queries: _containers.RepeatedScalarFieldContainer[str]
    live: bool
    fps: float
    threshold: float
    exact: bool
    actions: _containers.RepeatedScalarFieldContainer[str]
    masks: bool
    relationships: int
    record: bool
    def __init__(self, name: _Optional[str] = ..., queries: _Optional[_Iterable[str]] = ..., live: _Optional[bool] = ..., fps: _Optional[float] = ..., threshold: _Optional[float] = ..., exact: _Optional[bool] = ..., actions: _Optional[_Iterable[str]] = ..., masks: _Optional[bool] = ..., relationships: _Optional[int] = ..., record: _Optional[bool] = ...) -> None: ...

class Queries(_message.Message):
    __slots__ = ("queries",)
    QUERIES_FIELD_NUMBER: _ClassVar[int]
    queries: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, queries: _Optional[_Iterable[str]] = ...) -> None: ...

class Packet(_message.Message):
    __slots__ = ("codec", "data", "time")
    class Codec(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = ()
        CODEC_UNSPECIFIED: _ClassVar[Packet.Codec]
        H264: _ClassVar[Packet.Codec]
        H265: _ClassVar[Packet.Codec]
        JPEG: _ClassVar[Packet.Codec]
    CODEC_UNSPECIFIED: Packet.Codec
    H264: Packet.Codec
    H265: Packet.Codec
    JPEG: Packet.Codec
    CODEC_FIELD_NUMBER: _ClassVar[int]
    DATA_FIELD_NUMBER: _ClassVar[int]
    TIME_FIELD_NUMBER: _ClassVar[int]
    codec: Packet.Codec
    data: bytes
    time: float
    def __init__(self, codec: _Optional[_Union[Packet.Codec, str]] = ..., data: _Optional[bytes] = ..., time: _Optional[float] = ...) -> None: ...

class RawFrame(_message.Message):
    __slots__ = ("format", "width", "height", "data", "time")
    class Format(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = ()
        RGB24: _ClassVar[RawFrame.Format]
        BGR24: _ClassVar[RawFrame.Format]
        GRAY: _ClassVar[RawFrame.Format]
        YUV420P: _ClassVar[RawFrame.Format]
        NV12: _ClassVar[RawFrame.Format]
    RGB24: RawFrame.Format
    BGR24: RawFrame.Format
    GRAY: RawFrame.Format
    YUV420P: RawFrame.Format
    NV12: RawFrame.Format
    FORMAT_FIELD_NUMBER: _ClassVar[int]
    WIDTH_FIELD_NUMBER: _ClassVar[int]
    HEIGHT_FIELD_NUMBER: _ClassVar[int]
    DATA_FIELD_NUMBER: _ClassVar[int]
    TIME_FIELD_NUMBER: _ClassVar[int]
    format: RawFrame.Format
    width: int
    height: int
    data: bytes
    time: float
    def __init__(self, format: _Optional[_Union[RawFrame.Format, str]] = ..., width: _Optional[int] = ..., height: _Optional[int] = ..., data: _Optional[bytes] = ..., time: _Optional[float] = ...) -> None: ...

class FrameResult(_message.Message):
    __slots__ = ("source", "frame", "time", "width", "height", "interactions", "events", "dropped", "damaged", "closing", "missed", "delay", "actions", "relationships", "explanations")
    SOURCE_FIELD_NUMBER: _ClassVar[int]
    FRAME_FIELD_NUMBER: _ClassVar[int]
    TIME_FIELD_NUMBER: _ClassVar[int]
    WIDTH_FIELD_NUMBER: _ClassVar[int]
    HEIGHT_FIELD_NUMBER: _ClassVar[int]
    INTERACTIONS_FIELD_NUMBER: _ClassVar[int]
    EVENTS_FIELD_NUMBER: _ClassVar[int]
    DROPPED_FIELD_NUMBER: _ClassVar[int]
    DAMAGED_FIELD_NUMBER: _ClassVar[int]
    CLOSING_FIELD_NUMBER: _ClassVar[int]
    MISSED_FIELD_NUMBER: _ClassVar[int]
    DELAY_FIELD_NUMBER: _ClassVar[int]
    ACTIONS_FIELD_NUMBER: _ClassVar[int]
    RELATIONSHIPS_FIELD_NUMBER: _ClassVar[int]
    EXPLANATIONS_FIELD_NUMBER: _ClassVar[int]
    source: str
    frame: int
    time: float
    width: int
    height: int
    interactions: _containers.RepeatedCompositeFieldContainer[Interaction]
    events: _containers.RepeatedCompositeFieldContainer[Event]
    dropped: int
    damaged: int
    closing: bool
    missed: int
    delay: float
    actions: _containers.RepeatedCompositeFieldContainer[Action]
    relationships: _containers.RepeatedCompositeFieldContainer[Relationship]
    explanations: _containers.RepeatedCompositeFieldContainer[Explanation]
    def __init__(self, source: _Optional[str] = ..., frame: _Optional[int] = ..., time: _Optional[float] = ..., width: _Optional[int] = ..., height: _Optional[int] = ..., interactions: _Optional[_Iterable[_Union[Interaction, _Mapping]]] = ..., events: _Optional[_Iterable[_Union[Event, _Mapping]]] = ..., dropped: _Optional[int] = ..., damaged: _Optional[int] = ..., closing: _Optional[bool] = ..., missed: _Optional[int] = ..., delay: _Optional[float] = ..., actions: _Optional[_Iterable[_Union[Action, _Mapping]]] = ..., relationships: _Optional[_Iterable[_Union[Relationship, _Mapping]]] = ..., explanations: _Optional[_Iterable[_Union[Explanation, _Mapping]]] = ...) -> None: ...

class Explanation(_message.Message):
    __slots__ = ("query", "meaning")
    QUERY_FIELD_NUMBER: _ClassVar[int]
    MEANING_FIELD_NUMBER: _ClassVar[int]
    query: str
    meaning: str
    def __init__(self, query: _Optional[str] = ..., meaning: _Optional[str] = ...) -> None: ...

class Box(_message.Message):
    __slots__ = ("x1", "y1", "x2", "y2")
    X1_FIELD_NUMBER: _ClassVar[int]
    Y1_FIELD_NUMBER: _ClassVar[int]
    X2_FIELD_NUMBER: _ClassVar[int]
    Y2_FIELD_NUMBER: _ClassVar[int]
    x1: float
    y1: float
    x2: float
    y2: float
    def __init__(self, x1: _Optional[float] = ..., y1: _Optional[float] = ..., x2: _Optional[float] = ..., y2: _Optional[float] = ...) -> None: ...

class Interaction(_message.Message):
    __slots__ = ("verb", "object", "score", "person_box", "object_box", "person_track", "object_track", "query")
    VERB_FIELD_NUMBER: _ClassVar[int]
    OBJECT_FIELD_NUMBER: _ClassVar[int]
    SCORE_FIELD_NUMBER: _ClassVar[int]
    PERSON_BOX_FIELD_NUMBER: _ClassVar[int]
    OBJECT_BOX_FIELD_NUMBER: _ClassVar[int]
    PERSON_TRACK_FIELD_NUMBER: _ClassVar[int]
    OBJECT_TRACK_FIELD_NUMBER: _ClassVar[int]
    QUERY_FIELD_NUMBER: _ClassVar[int]
    verb: str
    object: str
    score: float
    person_box: Box
    object_box: Box
    person_track: int
    object_track: int
    query: str
    def __init__(self, verb: _Optional[str] = ..., object: _Optional[str] = ..., score: _Optional[float] = ..., person_box: _Optional[_Union[Box, _Mapping]] = ..., object_box: _Optional[_Union[Box, _Mapping]] = ..., person_track: _Optional[int] = ..., object_track: _Optional[int] = ..., query: _Optional[str] = ...) -> None: ...

class Action(_message.Message):
    __slots__ = ("actor", "action", "score", "box", "track", "mask", "query")
    ACTOR_FIELD_NUMBER: _ClassVar[int]
    ACTION_FIELD_NUMBER: _ClassVar[int]
    SCORE_FIELD_NUMBER: _ClassVar[int]
    BOX_FIELD_NUMBER: _ClassVar[int]
    TRACK_FIELD_NUMBER: _ClassVar[int]
    MASK_FIELD_NUMBER: _ClassVar[int]
    QUERY_FIELD_NUMBER: _ClassVar[int]
    actor: str
    action: str
    score: float
    box: Box
    track: int
    mask: Mask
    query: str
    def __init__(self, actor: _Optional[str] = ..., action: _Optional[str] = ..., score: _Optional[float] = ..., box: _Optional[_Union[Box, _Mapping]] = ..., track: _Optional[int] = ..., mask: _Optional[_Union[Mask, _Mapping]] = ..., query: _Optional[str] = ...) -> None: ...

class Mask(_message.Message):
    __slots__ = ("size", "counts")
    SIZE_FIELD_NUMBER: _ClassVar[int]
    COUNTS_FIELD_NUMBER: _ClassVar[int]
    size: _containers.RepeatedScalarFieldContainer[int]
    counts: _containers.RepeatedScalarFieldContainer[int]
    def __init__(self, size: _Optional[_Iterable[int]] = ..., counts: _Optional[_Iterable[int]] = ...) -> None: ...

class Relationship(_message.Message):
    __slots__ = ("subject", "predicate", "object", "score", "subject_box", "object_box")
    SUBJECT_FIELD_NUMBER: _ClassVar[int]
    PREDICATE_FIELD_NUMBER: _ClassVar[int]
    OBJECT_FIELD_NUMBER: _ClassVar[int]
    SCORE_FIELD_NUMBER: _ClassVar[int]
    SUBJECT_BOX_FIELD_NUMBER: _ClassVar[int]
    OBJECT_BOX_FIELD_NUMBER: _ClassVar[int]
    subject: str
    predicate: str
    object: str
    score: float
    subject_box: Box
    object_box: Box
    def __init__(self, subject: _Optional[str] = ..., predicate: _Optional[str] = ..., object: _Optional[str] = ..., score: _Optional[float] = ..., subject_box: _Optional[_Union[Box, _Mapping]] = ..., object_box: _Optional[_Union[Box, _Mapping]] = ...) -> None: ...

class Event(_message.Message):
    __slots__ = ("type", "id", "verb", "object", "time", "track", "score", "actor", "query")
    class Type(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = ()
        TYPE_UNSPECIFIED: _ClassVar[Event.Type]
        START: _ClassVar[Event.Type]
        END: _ClassVar[Event.Type]
    TYPE_UNSPECIFIED: Event.Type
    START: Event.Type
    END: Event.Type
    TYPE_FIELD_NUMBER: _ClassVar[int]
    ID_FIELD_NUMBER: _ClassVar[int]
    VERB_FIELD_NUMBER: _ClassVar[int]
    OBJECT_FIELD_NUMBER: _ClassVar[int]
    TIME_FIELD_NUMBER: _ClassVar[int]
    TRACK_FIELD_NUMBER: _ClassVar[int]
    SCORE_FIELD_NUMBER: _ClassVar[int]
    ACTOR_FIELD_NUMBER: _ClassVar[int]
    QUERY_FIELD_NUMBER: _ClassVar[int]
    type: Event.Type
    id: int
    verb: str
    object: str
    time: float
    track: int
    score: float
    actor: str
    query: str
    def __init__(self, type: _Optional[_Union[Event.Type, str]] = ..., id: _Optional[int] = ..., verb: _Optional[str] = ..., object: _Optional[str] = ..., time: _Optional[float] = ..., track: _Optional[int] = ..., score: _Optional[float] = ..., actor: _Optional[str] = ..., query: _Optional[str] = ...) -> None: ...

class CameraName(_message.Message):
    __slots__ = ("camera",)
    CAMERA_FIELD_NUMBER: _ClassVar[int]
    camera: str
    def __init__(self, camera: _Optional[str] = ...) -> None: ...

class DescribeRequest(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class Description(_message.Message):
    __slots__ = ("engine", "queries", "threshold", "cameras", "problems", "explanations")
    ENGINE_FIELD_NUMBER: _ClassVar[int]
    QUERIES_FIELD_NUMBER: _ClassVar[int]
    THRESHOLD_FIELD_NUMBER: _ClassVar[int]
    CAMERAS_FIELD_NUMBER: _ClassVar[int]
    PROBLEMS_FIELD_NUMBER: _ClassVar[int]
    EXPLANATIONS_FIELD_NUMBER: _ClassVar[int]
    engine: str
    queries: _containers.RepeatedScalarFieldContainer[str]
    threshold: float
    cameras: _containers.RepeatedCompositeFieldContainer[Camera]
    problems: _containers.RepeatedScalarFieldContainer[str]
    explanations: _containers.RepeatedCompositeFieldContainer[Explanation]
    def __init__(self, engine: _Optional[str] = ..., queries: _Optional[_Iterable[str]] = ..., threshold: _Optional[float] = ..., cameras: _Optional[_Iterable[_Union[Camera, _Mapping]]] = ..., problems: _Optional[_Iterable[str]] = ..., explanations: _Optional[_Iterable[_Union[Explanation, _Mapping]]] = ...) -> None: ...

class Camera(_message.Message):
    __slots__ = ("settings", "connected", "problem", "frames", "dropped", "damaged", "reconnects", "delay", "explanations")
    SETTINGS_FIELD_NUMBER: _ClassVar[int]
    CONNECTED_FIELD_NUMBER: _ClassVar[int]
    PROBLEM_FIELD_NUMBER: _ClassVar[int]
    FRAMES_FIELD_NUMBER: _ClassVar[int]
    DROPPED_FIELD_NUMBER: _ClassVar[int]
    DAMAGED_FIELD_NUMBER: _ClassVar[int]
    RECONNECTS_FIELD_NUMBER: _ClassVar[int]
    DELAY_FIELD_NUMBER: _ClassVar[int]
    EXPLANATIONS_FIELD_NUMBER: _ClassVar[int]
    settings: CameraSettings
    connected: bool
    problem: str
    frames: int
    dropped: int
    damaged: int
    reconnects: int
    delay: float
    explanations: _containers.RepeatedCompositeFieldContainer[Explanation]
    def __init__(self, settings: _Optional[_Union[CameraSettings, _Mapping]] = ..., connected: _Optional[bool] = ..., problem: _Optional[str] = ..., frames: _Optional[int] = ..., dropped: _Optional[int] = ..., damaged: _Optional[int] = ..., reconnects: _Optional[int] = ..., delay: _Optional[float] = ..., explanations: _Optional[_Iterable[_Union[Explanation, _Mapping]]] = ...) -> None: ...

class CameraSettings(_message.Message):
    __slots__ = ("name", "url", "queries", "fps", "threshold", "zones", "no_defaults")
    class ZonesEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: Zone
        def __init__(self, key: _Optional[str] = ..., value: _Optional[_Union[Zone, _Mapping]] = ...) -> None: ...
    NAME_FIELD_NUMBER: _ClassVar[int]
    URL_FIELD_NUMBER: _ClassVar[int]
    QUERIES_FIELD_NUMBER: _ClassVar[int]
    FPS_FIELD_NUMBER: _ClassVar[int]
    THRESHOLD_FIELD_NUMBER: _ClassVar[int]
    ZONES_FIELD_NUMBER: _ClassVar[int]
    NO_DEFAULTS_FIELD_NUMBER: _ClassVar[int]
    name: str
    url: str
    queries: _containers.RepeatedCompositeFieldContainer[QuerySettings]
    fps: float
    threshold: float
    zones: _containers.MessageMap[str, Zone]
    no_defaults: bool
    def __init__(self, name: _Optional[str] = ..., url: _Optional[str] = ..., queries: _Optional[_Iterable[_Union[QuerySettings, _Mapping]]] = ..., fps: _Optional[float] = ..., threshold: _Optional[float] = ..., zones: _Optional[_Mapping[str, Zone]] = ..., no_defaults: _Optional[bool] = ...) -> None: ...

class QuerySettings(_message.Message):
    __slots__ = ("query", "action", "threshold", "min_duration", "zone")
    QUERY_FIELD_NUMBER: _ClassVar[int]
    ACTION_FIELD_NUMBER: _ClassVar[int]
    THRESHOLD_FIELD_NUMBER: _ClassVar[int]
    MIN_DURATION_FIELD_NUMBER: _ClassVar[int]
    ZONE_FIELD_NUMBER: _ClassVar[int]
    query: str
    action: str
    threshold: float
    min_duration: float
    zone: str
    def __init__(self, query: _Optional[str] = ..., action: _Optional[str] = ..., threshold: _Optional[float] = ..., min_duration: _Optional[float] = ..., zone: _Optional[str] = ...) -> None: ...

class Zone(_message.Message):
    __slots__ = ("points",)
    POINTS_FIELD_NUMBER: _ClassVar[int]
    points: _containers.RepeatedScalarFieldContainer[float]
    def __init__(self, points: _Optional[_Iterable[float]] = ...) -> None: ...

class LoggedEvent(_message.Message):
    __slots__ = ("id", "type", "start_id", "camera", "actor", "verb", "object", "track", "score", "started", "ended", "stored", "query")
    ID_FIELD_NUMBER: _ClassVar[int]
    TYPE_FIELD_NUMBER: _ClassVar[int]
    START_ID_FIELD_NUMBER: _ClassVar[int]
    CAMERA_FIELD_NUMBER: _ClassVar[int]
    ACTOR_FIELD_NUMBER: _ClassVar[int]
    VERB_FIELD_NUMBER: _ClassVar[int]
    OBJECT_FIELD_NUMBER: _ClassVar[int]
    TRACK_FIELD_NUMBER: _ClassVar[int]
    SCORE_FIELD_NUMBER: _ClassVar[int]
    STARTED_FIELD_NUMBER: _ClassVar[int]
    ENDED_FIELD_NUMBER: _ClassVar[int]
    STORED_FIELD_NUMBER: _ClassVar[int]
    QUERY_FIELD_NUMBER: _ClassVar[int]
    id: int
    type: Event.Type
    start_id: int
    camera: str
    actor: str
    verb: str
    object: str
    track: int
    score: float
    started: float
    ended: float
    stored: bool
    query: str
    def __init__(self, id: _Optional[int] = ..., type: _Optional[_Union[Event.Type, str]] = ..., start_id: _Optional[int] = ..., camera: _Optional[str] = ..., actor: _Optional[str] = ..., verb: _Optional[str] = ..., object: _Optional[str] = ..., track: _Optional[int] = ..., score: _Optional[float] = ..., started: _Optional[float] = ..., ended: _Optional[float] = ..., stored: _Optional[bool] = ..., query: _Optional[str] = ...) -> None: ...

class WatchRequest(_message.Message):
    __slots__ = ("after",)
    AFTER_FIELD_NUMBER: _ClassVar[int]
    after: int
    def __init__(self, after: _Optional[int] = ...) -> None: ...

class SearchRequest(_message.Message):
    __slots__ = ("camera", "phrase", "since", "until", "limit", "query", "cursor")
    CAMERA_FIELD_NUMBER: _ClassVar[int]
    PHRASE_FIELD_NUMBER: _ClassVar[int]
    SINCE_FIELD_NUMBER: _ClassVar[int]
    UNTIL_FIELD_NUMBER: _ClassVar[int]
    LIMIT_FIELD_NUMBER: _ClassVar[int]
    QUERY_FIELD_NUMBER: _ClassVar[int]
    CURSOR_FIELD_NUMBER: _ClassVar[int]
    camera: str
    phrase: str
    since: float
    until: float
    limit: int
    query: str
    cursor: str
    def __init__(self, camera: _Optional[str] = ..., phrase: _Optional[str] = ..., since: _Optional[float] = ..., until: _Optional[float] = ..., limit: _Optional[int] = ..., query: _Optional[str] = ..., cursor: _Optional[str] = ...) -> None: ...

class EventPage(_message.Message):
    __slots__ = ("events", "total", "next")
    EVENTS_FIELD_NUMBER: _ClassVar[int]
    TOTAL_FIELD_NUMBER: _ClassVar[int]
    NEXT_FIELD_NUMBER: _ClassVar[int]
    events: _containers.RepeatedCompositeFieldContainer[LoggedEvent]
    total: int
    next: str
    def __init__(self, events: _Optional[_Iterable[_Union[LoggedEvent, _Mapping]]] = ..., total: _Optional[int] = ..., next: _Optional[str] = ...) -> None: ...

class SnapshotRequest(_message.Message):
    __slots__ = ("start_id",)
    START_ID_FIELD_NUMBER: _ClassVar[int]
    start_id: int
    def __init__(self, start_id: _Optional[int] = ...) -> None: ...

class Snapshot(_message.Message):
    __slots__ = ("jpeg",)
    JPEG_FIELD_NUMBER: _ClassVar[int]
    jpeg: bytes
    def __init__(self, jpeg: _Optional[bytes] = ...) -> None: ...

class Clip(_message.Message):
    __slots__ = ("video", "start", "duration", "boxes")
    VIDEO_FIELD_NUMBER: _ClassVar[int]
    START_FIELD_NUMBER: _ClassVar[int]
    DURATION_FIELD_NUMBER: _ClassVar[int]
    BOXES_FIELD_NUMBER: _ClassVar[int]
    video: bytes
    start: float
    duration: float
    boxes: _containers.RepeatedCompositeFieldContainer[ClipBoxes]
    def __init__(self, video: _Optional[bytes] = ..., start: _Optional[float] = ..., duration: _Optional[float] = ..., boxes: _Optional[_Iterable[_Union[ClipBoxes, _Mapping]]] = ...) -> None: ...

class ClipBoxes(_message.Message):
    __slots__ = ("time", "score", "box", "object_box")
    TIME_FIELD_NUMBER: _ClassVar[int]
    SCORE_FIELD_NUMBER: _ClassVar[int]
    BOX_FIELD_NUMBER: _ClassVar[int]
    OBJECT_BOX_FIELD_NUMBER: _ClassVar[int]
    time: float
    score: float
    box: Box
    object_box: Box
    def __init__(self, time: _Optional[float] = ..., score: _Optional[float] = ..., box: _Optional[_Union[Box, _Mapping]] = ..., object_box: _Optional[_Union[Box, _Mapping]] = ...) -> None: ...

class Mark(_message.Message):
    __slots__ = ("id", "verdict", "query", "camera", "event", "time", "box", "score", "corrected_score", "problem")
    class Verdict(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = ()
        VERDICT_UNSPECIFIED: _ClassVar[Mark.Verdict]
        RIGHT: _ClassVar[Mark.Verdict]
        WRONG: _ClassVar[Mark.Verdict]
        MISSED: _ClassVar[Mark.Verdict]
    VERDICT_UNSPECIFIED: Mark.Verdict
    RIGHT: Mark.Verdict
    WRONG: Mark.Verdict
    MISSED: Mark.Verdict
    ID_FIELD_NUMBER: _ClassVar[int]
    VERDICT_FIELD_NUMBER: _ClassVar[int]
    QUERY_FIELD_NUMBER: _ClassVar[int]
    CAMERA_FIELD_NUMBER: _ClassVar[int]
    EVENT_FIELD_NUMBER: _ClassVar[int]
    TIME_FIELD_NUMBER: _ClassVar[int]
    BOX_FIELD_NUMBER: _ClassVar[int]
    SCORE_FIELD_NUMBER: _ClassVar[int]
    CORRECTED_SCORE_FIELD_NUMBER: _ClassVar[int]
    PROBLEM_FIELD_NUMBER: _ClassVar[int]
    id: int
    verdict: Mark.Verdict
    query: str
    camera: str
    event: int
    time: float
    box: Box
    score: float
    corrected_score: float
    problem: str
    def __init__(self, id: _Optional[int] = ..., verdict: _Optional[_Union[Mark.Verdict, str]] = ..., query: _Optional[str] = ..., camera: _Optional[str] = ..., event: _Optional[int] = ..., time: _Optional[float] = ..., box: _Optional[_Union[Box, _Mapping]] = ..., score: _Optional[float] = ..., corrected_score: _Optional[float] = ..., problem: _Optional[str] = ...) -> None: ...

class MarkRequest(_message.Message):
    __slots__ = ("verdict", "event", "camera", "picture", "query", "time", "box")
    VERDICT_FIELD_NUMBER: _ClassVar[int]
    EVENT_FIELD_NUMBER: _ClassVar[int]
    CAMERA_FIELD_NUMBER: _ClassVar[int]
    PICTURE_FIELD_NUMBER: _ClassVar[int]
    QUERY_FIELD_NUMBER: _ClassVar[int]
    TIME_FIELD_NUMBER: _ClassVar[int]
    BOX_FIELD_NUMBER: _ClassVar[int]
    verdict: Mark.Verdict
    event: int
    camera: str
    picture: bytes
    query: str
    time: float
    box: Box
    def __init__(self, verdict: _Optional[_Union[Mark.Verdict, str]] = ..., event: _Optional[int] = ..., camera: _Optional[str] = ..., picture: _Optional[bytes] = ..., query: _Optional[str] = ..., time: _Optional[float] = ..., box: _Optional[_Union[Box, _Mapping]] = ...) -> None: ...

class MarkId(_message.Message):
    __slots__ = ("id",)
    ID_FIELD_NUMBER: _ClassVar[int]
    id: int
    def __init__(self, id: _Optional[int] = ...) -> None: ...

class ListMarksRequest(_message.Message):
    __slots__ = ("query", "camera")
    QUERY_FIELD_NUMBER: _ClassVar[int]
    CAMERA_FIELD_NUMBER: _ClassVar[int]
    query: str
    camera: str
    def __init__(self, query: _Optional[str] = ..., camera: _Optional[str] = ...) -> None: ...

class ReloadRequest(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class Done(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...
