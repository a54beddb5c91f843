import CoreVideo
import ImageIO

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
        let upright = try predict(["mask"], from: frame, orientation: orientation)[0]
        let turn = Turn(exif: orientation.rawValue)
        let (columns, rows) = (ModelInfo.maskWidth, ModelInfo.maskHeight)
        let (width, height) = turn.transposes ? (rows, columns) : (columns, rows)
        let grid = Layout(pixelStride: 1, rowStride: width)
        let (across, down) = turn.offsets(in: grid, width: width, height: height)
        var probabilities = upright
        for (index, probability) in upright.enumerated() {
            probabilities[down(index / columns) + across(index % columns)] = probability
        }
        return Mask(width: width, height: height, probabilities: probabilities)
    }
}
