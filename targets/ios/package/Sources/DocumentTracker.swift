import LDRNetFrameCore

/// Follows a document through a video. Keep one for each video, and make a new one to start afresh.
public struct DocumentTracker: Sendable {
    private var state = ldrnet_tracker()

    public init() {}

    /// The document with smoothed corners and with `isSteady` set. Pass the result of every frame,
    /// also where no document is present: the tracker keeps one through a frame in which it is lost.
    ///
    /// - Parameter seconds: The frame's timestamp, such as `sample.presentationTimeStamp.seconds`.
    public mutating func track(_ document: LocatedDocument, at seconds: Double) throws -> LocatedDocument {
        var tracked = document
        var steady: Int32 = 0
        try check(ldrnet_track(&state, seconds, &tracked.core, &steady))
        tracked.isSteady = steady != 0
        return tracked
    }
}
