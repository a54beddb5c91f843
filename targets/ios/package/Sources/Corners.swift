import CoreVideo
import Foundation
import ImageIO

extension DocumentLocator {
    /// Finds the document. Its corners are in the pixels of `frame` as given.
    ///
    /// - Parameter orientation: What Vision would take: `.right` for the back camera in portrait.
    public func locate(
        _ frame: CVPixelBuffer, orientation: CGImagePropertyOrientation = .up
    ) throws -> Document {
        let names = ModelInfo.classHeads.isEmpty ? ["corners"] : ["corners", "scores"]
        let outputs = try predict(names, from: frame, orientation: orientation)
        let turn = Turn(exif: orientation.rawValue)
        let width = Double(CVPixelBufferGetWidth(frame))
        let height = Double(CVPixelBufferGetHeight(frame))
        let corners = (0..<4).map { corner -> CGPoint in
            let (x, y) = turn.toFrame(
                Double(outputs[0][2 * corner]), Double(outputs[0][2 * corner + 1]))
            return CGPoint(x: x * width, y: y * height)
        }
        return Document(
            corners: corners, scores: outputs.count > 1 ? outputs[1] : [],
            classHeads: ModelInfo.classHeads)
    }
}
