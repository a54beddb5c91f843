import CoreGraphics
import CoreVideo
import LDRNetFrameCore

extension LocatedDocument {
    /// Cuts the document out of the frame in which it was found, flat and upright.
    ///
    /// - Parameters:
    ///   - margin: The share of the document's width and height to add on each side.
    ///   - size: The image's size. By default it has the document's true proportions, estimated
    ///     from the perspective, and loses no detail.
    public func rectify(_ frame: CVPixelBuffer, margin: Double = 0, size: CGSize? = nil) throws -> CGImage {
        try rectify(Frame.buffer(frame), Float(margin), size)
    }

    /// The same for a still image.
    public func rectify(_ image: CGImage, margin: Double = 0, size: CGSize? = nil) throws -> CGImage {
        try rectify(Frame.image(image), Float(margin), size)
    }

    private func rectify(_ source: Frame, _ margin: Float, _ size: CGSize?) throws -> CGImage {
        guard isPresent else { throw LocatorError.invalid("There is no document to rectify.") }
        return try source.described { frame in
            var (width, height): (Int32, Int32) = (0, 0)
            if let size {
                width = Int32(exactly: Double(size.width).rounded()) ?? 0
                height = Int32(exactly: Double(size.height).rounded()) ?? 0
            } else {
                try check(ldrnet_rectified_size(outline, frame.width, frame.height, margin, &width, &height))
            }
            let canvas = try Canvas(width: Int(width), height: Int(height))
            let status = withExtendedLifetime(Workspace()) { workspace in
                ldrnet_rectify(
                    &frame, outline, margin, canvas.pixels.assumingMemoryBound(to: UInt8.self), width, height,
                    Int32(canvas.context.bytesPerRow), Int32(LDRNET_RGBA.rawValue), workspace.memory)
            }
            try check(status)
            guard let image = canvas.context.makeImage() else { throw LocatorError.outOfMemory }
            return image
        }
    }
}
