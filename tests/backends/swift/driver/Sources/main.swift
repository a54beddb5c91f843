// Answers each line of JSON on standard input with one on standard output, through the public API.
import CoreML
import CoreVideo
import Foundation
import ImageIO
import LDRNet
import Pages

struct Request: Decodable {
    let document: Given?
    let frame: Frame?
    let identifier: String?
    let ios: Int?
}

struct Given: Decodable {
    let corners: [Double], guide: [Double], size: [Double], scores: [Float], class_heads: [Int]
}

struct Frame: Decodable {
    let width: Int, height: Int, format: UInt32, orientation: UInt32
    let planes: [[[UInt8]]]
    let matrix: String?
    /// Nil for the mask model.
    let variant: String?
}

func points(_ values: [Double]) -> [CGPoint] {
    (0..<4).map { CGPoint(x: values[2 * $0], y: values[2 * $0 + 1]) }
}

func describe(_ given: Given) -> [String: Any] {
    let document = Document(
        corners: points(given.corners), scores: given.scores, classHeads: given.class_heads)
    var facts: [String: Any] = [
        "present": document.isPresent, "class_index": document.classIndex,
        "classes": document.classes, "confidence": document.confidence, "angle": document.angle,
        "orientation": document.orientation, "distance": document.distance(to: points(given.guide)),
        "rectified_size": [Double(document.rectifiedSize.width), Double(document.rectifiedSize.height)],
    ]
    facts["homography"] = document.homography(to: CGSize(width: given.size[0], height: given.size[1]))
    return facts
}

func pixelBuffer(_ frame: Frame) -> CVPixelBuffer {
    var made: CVPixelBuffer?
    _ = CVPixelBufferCreate(nil, frame.width, frame.height, frame.format, nil, &made)
    let buffer = made!
    CVPixelBufferLockBaseAddress(buffer, [])
    defer { CVPixelBufferUnlockBaseAddress(buffer, []) }
    let planar = CVPixelBufferIsPlanar(buffer)
    for (plane, rows) in frame.planes.enumerated() {
        let start =
            planar ? CVPixelBufferGetBaseAddressOfPlane(buffer, plane) : CVPixelBufferGetBaseAddress(buffer)
        let stride =
            planar ? CVPixelBufferGetBytesPerRowOfPlane(buffer, plane) : CVPixelBufferGetBytesPerRow(buffer)
        for (index, row) in rows.enumerated() {
            (start! + index * stride).copyMemory(from: row, byteCount: row.count)
        }
    }
    if let matrix = frame.matrix {
        CVBufferSetAttachment(buffer, kCVImageBufferYCbCrMatrixKey, matrix as CFString, .shouldPropagate)
    }
    return buffer
}

func locate(_ frame: Frame) throws -> [String: Any] {
    let orientation = CGImagePropertyOrientation(rawValue: frame.orientation)!
    guard let variant = frame.variant.flatMap(LDRNet.ModelVariant.init) else {
        let locator = try Pages.DocumentLocator(variant: .fp16, computeUnits: .cpuOnly)
        let mask = try locator.mask(pixelBuffer(frame), orientation: orientation)
        return ["mask": (0..<mask.height).map { y in (0..<mask.width).map { mask[$0, y] } }]
    }
    let locator = try LDRNet.DocumentLocator(variant: variant, computeUnits: .cpuOnly)
    let document = try locator.locate(pixelBuffer(frame), orientation: orientation)
    return ["corners": document.corners.map { [Double($0.x), Double($0.y)] }, "scores": document.scores]
}

while let line = readLine() {
    let request = try JSONDecoder().decode(Request.self, from: Data(line.utf8))
    var answer: [String: Any]
    if let given = request.document {
        answer = describe(given)
    } else if let frame = request.frame {
        do { answer = try locate(frame) } catch { answer = ["error": "\(error)"] }
    } else if let identifier = request.identifier, let ios = request.ios {
        answer = ["variant": LDRNet.ModelVariant.choose(identifier: identifier, iOS: ios).rawValue]
    } else {
        answer = ["variant": LDRNet.ModelVariant.recommended.rawValue]
    }
    FileHandle.standardOutput.write(try JSONSerialization.data(withJSONObject: answer) + Data([10]))
}
