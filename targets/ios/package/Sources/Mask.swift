import CoreGraphics
import CoreVideo
import ImageIO
import LDRNetFrameCore

/// The probability of "document" for each cell of a grid that is stretched over the frame.
public struct Mask: Sendable {
    public let width: Int
    public let height: Int
    /// Row by row.
    public let probabilities: [Float]

    public subscript(x: Int, y: Int) -> Float { probabilities[y * width + x] }
}

extension DocumentLocator {
    /// Segments the document. The mask lies the same way as `frame` as given.
    ///
    /// - Parameter orientation: What Vision would take: `.right` for the back camera in portrait.
    public func mask(
        _ frame: CVPixelBuffer, orientation: CGImagePropertyOrientation = .up
    ) throws -> Mask {
        try mask(Frame.buffer(frame), orientation)
    }

    /// The same for a still image.
    public func mask(_ image: CGImage, orientation: CGImagePropertyOrientation = .up) throws -> Mask {
        try mask(Frame.image(image), orientation)
    }

    private func mask(_ source: Frame, _ orientation: CGImagePropertyOrientation) throws -> Mask {
        try predict(source, orientation) { frame, upright, _ in
            var probabilities = upright
            try check(ldrnet_turn_mask(upright, frame.rotation, &probabilities))
            let (columns, rows) = (ModelInfo.maskWidth, ModelInfo.maskHeight)
            let (width, height) = frame.rotation % 180 == 0 ? (columns, rows) : (rows, columns)
            return Mask(width: width, height: height, probabilities: probabilities)
        }
    }
}
