// Answers each line of JSON on standard input with one on standard output, through the public API.
import CoreGraphics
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
    let video: [[Double]?]?
}

struct Given: Decodable {
    let corners: [Double], guide: [Double], size: [Double], scores: [Float], class_heads: [Int]
}

/// A `format` of 0 stands for a CGImage.
struct Frame: Decodable {
    let width: Int, height: Int, format: UInt32, orientation: UInt32
    let planes: [[[UInt8]]]
    let matrix: String?
    /// Nil for the mask model.
    let variant: String?
    let refine: Bool?
    /// With corners, the frame is rectified and not located.
    let corners: [Double]?, margin: Double?, size: [Double]?
}

func points(_ values: [Double]) -> [CGPoint] {
    (0..<4).map { CGPoint(x: values[2 * $0], y: values[2 * $0 + 1]) }
}

func describe(_ given: Given) -> [String: Any] {
    let document = LDRNet.LocatedDocument(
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

func bitmap(width: Int, height: Int) -> CGContext {
    CGContext(
        data: nil, width: width, height: height, bitsPerComponent: 8, bytesPerRow: 0,
        space: CGColorSpace(name: CGColorSpace.sRGB)!, bitmapInfo: CGImageAlphaInfo.noneSkipLast.rawValue)!
}

func stillImage(_ frame: Frame) -> CGImage {
    let context = bitmap(width: frame.width, height: frame.height)
    for (index, row) in frame.planes[0].enumerated() {
        (context.data! + index * context.bytesPerRow).copyMemory(from: row, byteCount: row.count)
    }
    return context.makeImage()!
}

func rows(of image: CGImage) -> [[Int]] {
    let context = bitmap(width: image.width, height: image.height)
    context.draw(image, in: CGRect(x: 0, y: 0, width: image.width, height: image.height))
    return (0..<image.height).map { y in
        UnsafeRawBufferPointer(start: context.data! + y * context.bytesPerRow, count: 4 * image.width).map { Int($0) }
    }
}

func pairs(_ corners: [CGPoint]) -> [[Double]] { corners.map { [Double($0.x), Double($0.y)] } }

func locate(_ frame: Frame) async throws -> [String: Any] {
    let orientation = CGImagePropertyOrientation(rawValue: frame.orientation)!
    guard let variant = frame.variant.flatMap(LDRNet.ModelVariant.init) else {
        let locator = try await Pages.DocumentLocator.load(variant: .fp16, computeUnits: .cpuOnly)
        let mask = try locator.mask(pixelBuffer(frame), orientation: orientation)
        let document = try locator.locate(pixelBuffer(frame), orientation: orientation)
        return [
            "mask": (0..<mask.height).map { y in (0..<mask.width).map { mask[$0, y] } },
            "present": document.isPresent, "corners": pairs(document.corners), "certainty": document.certainty,
        ]
    }
    let locator = try LDRNet.DocumentLocator(variant: variant, computeUnits: .cpuOnly)
    let refine = frame.refine ?? LDRNet.ModelInfo.refines
    let document =
        try frame.format == 0
        ? locator.locate(stillImage(frame), orientation: orientation, refine: refine)
        : locator.locate(pixelBuffer(frame), orientation: orientation, refine: refine)
    return ["corners": pairs(document.corners), "scores": document.scores, "certainty": document.certainty]
}

func rectify(_ frame: Frame, _ corners: [Double]) throws -> [String: Any] {
    let document = LDRNet.LocatedDocument(corners: points(corners))
    let (margin, size) = (frame.margin ?? 0, frame.size.map { CGSize(width: $0[0], height: $0[1]) })
    let image =
        try frame.format == 0
        ? document.rectify(stillImage(frame), margin: margin, size: size)
        : document.rectify(pixelBuffer(frame), margin: margin, size: size)
    return ["image": rows(of: image)]
}

/// Each frame has its corners, or nil where the model sees no document.
func track(_ video: [[Double]?]) throws -> [String: Any] {
    var tracker = LDRNet.DocumentTracker()
    let documents = try video.enumerated().map { number, corners in
        let seen = LDRNet.LocatedDocument(
            corners: points(corners ?? Array(repeating: 0, count: 8)), scores: [corners == nil ? -9 : 9],
            classHeads: [1])
        return try tracker.track(seen, at: Double(number) / 30)
    }
    return [
        "corners": documents.map { pairs($0.corners) }, "present": documents.map(\.isPresent),
        "steady": documents.map(\.isSteady),
    ]
}

while let line = readLine() {
    let request = try JSONDecoder().decode(Request.self, from: Data(line.utf8))
    var answer: [String: Any]
    if let given = request.document {
        answer = describe(given)
    } else if let frame = request.frame {
        do {
            if let corners = frame.corners {
                answer = try rectify(frame, corners)
            } else {
                answer = try await locate(frame)
            }
        } catch { answer = ["error": "\(error)"] }
    } else if let video = request.video {
        answer = try track(video)
    } else if let identifier = request.identifier, let ios = request.ios {
        answer = ["variant": LDRNet.ModelVariant.choose(identifier: identifier, iOS: ios).rawValue]
    } else {
        answer = ["variant": LDRNet.ModelVariant.recommended.rawValue]
    }
    FileHandle.standardOutput.write(try JSONSerialization.data(withJSONObject: answer) + Data([10]))
}
